"""Read frames with their true times, and write video. Pictures are RGB ``uint8 [H, W, 3]``, as a player shows them."""
