import sys

from keras_cnnfam.cli.main import main

sys.exit(main())
