#!/usr/bin/env bash
# Going Deeper with Convolutions (Szegedy et al. 2015).
#   recipes/googlenet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/googlenet.sh --data /data/imagenet
model=googlenet dataset=imagenet
source "$(dirname "$0")/launch.bash"
