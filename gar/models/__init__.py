"""From actors to the scores of activities. Start with ``recogniser``, which joins the parts."""
