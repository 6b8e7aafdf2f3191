#!/usr/bin/env bash
# Squeeze-and-Excitation Networks (Hu et al. 2018).
#   recipes/senet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/senet.sh senet154 --data /data/imagenet
model=seresnet50 dataset=imagenet
source "$(dirname "$0")/launch.bash"
