"""The files of a workspace: taking in what agents write there, and rendering the stores into them."""

INBOX_FILE = "memory/cron-inbox.md"
