"""Where a user's images and labels come from: folders, archives and tables."""
