#!/usr/bin/env bash
# Learning Transferable Architectures for Scalable Image Recognition (Zoph et al. 2018).
#   recipes/nasnet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/nasnet.sh nasnet_mobile imagenet --data /data/imagenet
model=nasnet_cifar dataset=cifar10
source "$(dirname "$0")/launch.bash"
