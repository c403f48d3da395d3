"""Projects: following a repository that has moved, and undoing that if its old path returns."""
