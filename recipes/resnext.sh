#!/usr/bin/env bash
# Aggregated Residual Transformations for Deep Neural Networks (Xie et al. 2017).
#   recipes/resnext.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/resnext.sh resnext29_8x64d cifar10
model=resnext50_32x4d dataset=imagenet
source "$(dirname "$0")/launch.bash"
