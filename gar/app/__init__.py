"""The analyst's side: results folders, the review page, corrections, exports and scores."""
