#!/usr/bin/env bash
# Gradient-Based Learning Applied to Document Recognition (LeCun et al. 1998).
#   recipes/lenet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/lenet.sh lenet5_simplified
model=lenet5 dataset=mnist
source "$(dirname "$0")/launch.bash"
