"""Python environments that hold the project in editable mode, and so would import the checkout's code."""
