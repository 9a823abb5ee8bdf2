"""From the ball's flights to rallies, by physics and by the rules of the game.

``lines`` finds the court, ``touches`` measures each touch and weighs its roles, ``search`` finds
the likeliest rally that keeps the rules, and ``decoder`` names the events and the winner.
"""
