"""Sources of pictures: folders, archives and lists, and the splits and classes in them."""
