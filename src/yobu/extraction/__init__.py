"""The documents that `yobu extract` reads, and the file of records that it keeps."""
