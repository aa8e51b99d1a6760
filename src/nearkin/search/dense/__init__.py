"""The searcher of dense rows: the choice of a method, and the codes and trees that it builds."""
