#pragma once

// Pretrained models, from a folder or the Hugging Face Hub. Link weft::models for them.

#include <weft/models/classifier.h>
#include <weft/models/decoder.h>
#include <weft/models/encoder.h>
#include <weft/models/generation.h>
#include <weft/models/image.h>
#include <weft/models/quantize.h>
#include <weft/models/sampling.h>
#include <weft/models/source.h>
#include <weft/models/tokenizer.h>
