"""One file per page: widgets and layout, no arithmetic."""
