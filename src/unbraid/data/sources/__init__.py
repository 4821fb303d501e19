"""Where images come from: folders, archives, containers and known data sets."""
