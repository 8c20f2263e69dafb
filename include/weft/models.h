#pragma once

// Pretrained models, from a folder or the Hugging Face Hub. Link weft::models for them, or
// weft::language for all but `read_image` and `open_audio`.

#include <weft/models/audio.h>
#include <weft/models/chat.h>
#include <weft/models/chat_template.h>
#include <weft/models/classifier.h>
#include <weft/models/decoder.h>
#include <weft/models/encoder.h>
#include <weft/models/encoder_decoder.h>
#include <weft/models/generation.h>
#include <weft/models/image.h>
#include <weft/models/image_encoder.h>
#include <weft/models/image_model.h>
#include <weft/models/json.h>
#include <weft/models/kv_cache.h>
#include <weft/models/labels.h>
#include <weft/models/loading.h>
#include <weft/models/quantize.h>
#include <weft/models/sampling.h>
#include <weft/models/saving.h>
#include <weft/models/source.h>
#include <weft/models/tasks.h>
#include <weft/models/text_model.h>
#include <weft/models/text_tasks.h>
#include <weft/models/text_to_text.h>
#include <weft/models/token_generator.h>
#include <weft/models/tokenizer.h>
#include <weft/models/transcriber.h>
#include <weft/models/transformer_layer.h>
