#!/usr/bin/env bash
# Inception-v4, Inception-ResNet and the Impact of Residual Connections on Learning (Szegedy et al. 2016).
#   recipes/inception_v4.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/inception_v4.sh inception_resnet_v2 --data /data/imagenet
model=inception_v4 dataset=imagenet
source "$(dirname "$0")/launch.bash"
