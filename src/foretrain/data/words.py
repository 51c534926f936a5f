"""The layouts that refusals list."""

LAYOUTS = """The accepted layouts are:
  pets/cat/1.jpg, pets/dog/2.jpg                 a folder for each class
  pets/train/cat/1.jpg, pets/test/cat/3.jpg      the same, in split folders
  labels.csv beside the images                   columns of file and label, and optionally split
  Parquet with an image column, .npz with x_train and y_train, MNIST's IDX or CIFAR's binary files
  any of these in a ZIP or tar"""
