"""Starting a lane's processes, and making sure that they end."""
