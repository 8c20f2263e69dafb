// What TextToText and Transcriber share.

#include "models/sections.h"

namespace weft::python {

void bind_encoder_decoder(nb::module_& module) {
  using models::EncoderDecoder;
  nb::class_<EncoderDecoder, nn::Module>(module, "EncoderDecoder")
      .def("forward", &EncoderDecoder::operator(), "input"_a, "decoder_ids"_a, nb::kw_only(),
           "attention_mask"_a = nb::none(), NoGil())
      .def("loss", &EncoderDecoder::loss, "input"_a, "labels"_a, nb::kw_only(),
           "attention_mask"_a = nb::none(), NoGil())
      .def(
          "save",
          [](const EncoderDecoder& self, const std::filesystem::path& folder) {
            self.save(folder);
          },
          "folder"_a, NoGil())
      .def("plans", &EncoderDecoder::plans)
      .def_prop_ro("tokenizer", &EncoderDecoder::tokenizer);
}

}  // namespace weft::python
