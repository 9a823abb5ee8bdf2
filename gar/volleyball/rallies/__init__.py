"""From the ball's flights to rallies, by physics and by the rules of the game.

1. ``measures`` describes each touch in metres, with gravity as the ruler, and ``lines`` finds the
   court.
2. ``court`` places the touches on the court, for every position that the net may have.
3. ``roles`` weighs how much each touch looks like a serve, a pass, a set or an attack.
4. ``order`` holds the rules, and ``search`` finds the likeliest rally that keeps them.
5. ``decoder`` chooses the view and names the events, ``breaks`` drops what is only thrown about
   between rallies, and ``points`` says who won.
"""
