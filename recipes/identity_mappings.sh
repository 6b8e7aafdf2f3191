#!/usr/bin/env bash
# Identity Mappings in Deep Residual Networks (He et al. 2016).
#   recipes/identity_mappings.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/identity_mappings.sh resnet1001v2 cifar100
model=resnet164v2 dataset=cifar10
source "$(dirname "$0")/launch.bash"
