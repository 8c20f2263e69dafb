// The entry point of weft.models.

#include "models/sections.h"

NB_MODULE(models, module) {
  using namespace weft::python;
  module.doc() = "Pretrained models, from a folder, a GGUF file or the Hugging Face Hub.";
  follow_main_thread();

  bind_source(module);
  bind_tokenizer(module);
  bind_networks(module);
  bind_text_tasks(module);
  bind_chat_template(module);
  bind_encoder_decoder(module);
  bind_generation(module);
  bind_images(module);
  bind_speech(module);
  nb::module_::import_("weft._docstrings").attr("describe_classes")(module);
}
