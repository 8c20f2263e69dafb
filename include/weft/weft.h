#pragma once

// All of weft.

#include <weft/autograd.h>
#include <weft/index.h>
#include <weft/io.h>
#include <weft/memory.h>
#include <weft/nn.h>
#include <weft/op.h>
#include <weft/ops.h>
#include <weft/optim.h>
#include <weft/tensor.h>
#include <weft/threads.h>
#include <weft/tile.h>
