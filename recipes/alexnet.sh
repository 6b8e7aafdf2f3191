#!/usr/bin/env bash
# ImageNet Classification with Deep Convolutional Neural Networks (Krizhevsky et al. 2012).
#   recipes/alexnet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/alexnet.sh --data /data/imagenet
model=alexnet dataset=imagenet
source "$(dirname "$0")/launch.bash"
