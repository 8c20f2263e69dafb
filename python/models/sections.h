// Each of these defines one section of weft.models.

#pragma once

#include "models/arguments.h"

namespace weft::python {

void bind_source(nb::module_& module);
void bind_tokenizer(nb::module_& module);
void bind_networks(nb::module_& module);
void bind_text_tasks(nb::module_& module);
void bind_chat_template(nb::module_& module);
void bind_encoder_decoder(nb::module_& module);
void bind_generation(nb::module_& module);
void bind_images(nb::module_& module);
void bind_speech(nb::module_& module);

/// From an iterable of dicts.
std::vector<models::ChatMessage> messages_in(nb::handle messages);

}  // namespace weft::python
