"""Text analysis. Nothing here touches a database."""
