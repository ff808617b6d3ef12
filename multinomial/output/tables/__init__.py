"""What goes in each table. `writers` turns that into a format."""
