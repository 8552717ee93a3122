"""Error rates on labelled data sets, for handid and the published methods."""
