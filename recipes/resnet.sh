#!/usr/bin/env bash
# Deep Residual Learning for Image Recognition (He et al. 2015).
#   recipes/resnet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/resnet.sh resnet50 imagenet --data /data/imagenet
model=resnet20 dataset=cifar10
source "$(dirname "$0")/launch.bash"
