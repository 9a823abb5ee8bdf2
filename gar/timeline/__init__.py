"""From a long video to events, and from events to files, an annotated video and a report page."""
