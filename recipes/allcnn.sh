#!/usr/bin/env bash
# Striving for Simplicity: The All Convolutional Net (Springenberg et al. 2015).
#   recipes/allcnn.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/allcnn.sh allcnn_strided cifar10_noaug
model=allcnn dataset=cifar10
source "$(dirname "$0")/launch.bash"
