#!/usr/bin/env bash
# Densely Connected Convolutional Networks (Huang et al. 2017).
#   recipes/densenet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/densenet.sh densenet_40_12 svhn
model=densenet_bc_100_12 dataset=cifar10
source "$(dirname "$0")/launch.bash"
