"""Tables in and out: users' data files, and the CSV that we write."""
