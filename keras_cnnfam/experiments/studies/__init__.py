"""The papers' analyses. Users reach them through `keras_cnnfam.studies`."""
