#!/usr/bin/env bash
# Rethinking the Inception Architecture for Computer Vision (Szegedy et al. 2015).
#   recipes/inception_v3.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/inception_v3.sh --data /data/imagenet
model=inception_v3 dataset=imagenet
source "$(dirname "$0")/launch.bash"
