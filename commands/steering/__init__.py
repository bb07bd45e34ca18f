"""The commands that bend DNS, and show what programs ask."""
