"""What goes in each figure, and how it is drawn."""
