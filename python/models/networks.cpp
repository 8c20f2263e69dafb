// The models as modules, and a decoder's caches.

#include "collector/kept_objects.h"
#include "models/pretrained.h"
#include "models/sections.h"

namespace weft::python {
namespace {

using models::Decoder;
using models::Tokens;

/// A module that is called through its Python object, whose class may have its own `forward`.
/// The garbage collector cannot see a reference in C++, so this one is weak. The decoder's
/// `__dict__` keeps the object, and each cache and chat keeps its decoder.
struct PythonAdapter : nn::Module {
  explicit PythonAdapter(nb::handle_t<nn::Module> adapter)
      : Module(nb::cast<const nn::Module&>(adapter)), weak_object(share(nb::weakref(adapter))) {}

  Tensor operator()(const Tensor& x) const {
    const HeldGil gil;
    const nb::object object = (*weak_object)();
    if (object.is_none()) throw Error(ErrorKind::argument, "the decoder's adapter is gone");
    const nb::object result = object(x);
    if (!nb::isinstance<Tensor>(result)) fail_type("a tensor from the adapter", result);
    return nb::cast<Tensor>(result);
  }

  Shared weak_object;
};

void bind_decoder(nb::module_& module) {
  auto decoder = pretrained<Decoder>(module, "Decoder");
  nb::class_<Decoder::Projection>(decoder, "Projection")
      .def_ro("name", &Decoder::Projection::name)
      .def_ro("in_features", &Decoder::Projection::in_features)
      .def_ro("out_features", &Decoder::Projection::out_features);
  decoder.def("forward", &Decoder::operator(), "ids"_a, NoGil())
      .def_prop_ro("context_length", &Decoder::context_length)
      .def_prop_ro("vocabulary_size", &Decoder::vocabulary_size)
      .def("plans", &Decoder::plans)
      .def("projections", &Decoder::projections)
      .def(
          "add_adapter",
          [](nb::pointer_and_handle<Decoder> self, const std::string& projection,
             nb::handle_t<nn::Module> adapter) {
            const PythonAdapter layer(adapter);
            {
              const ReleasedGil no_gil;
              self.p->add_adapter(projection, layer);
            }
            self.h.attr("__dict__")
                .attr("setdefault")("_adapters", nb::list())
                .attr("append")(adapter);
          },
          "projection"_a, "adapter"_a);
}

template <class Cache, class... Sizes>
void make_cache(nb::pointer_and_handle<Cache> self, nb::pointer_and_handle<Decoder> decoder,
                Sizes... sizes) {
  keep_with(self.h, share(nb::borrow(decoder.h)));
  const ReleasedGil no_gil;
  new (self.p) Cache(*decoder.p, sizes...);
}

void bind_caches(nb::module_& module) {
  using Index = std::int64_t;
  using Sequence = Exclusive<models::Sequence>;
  nb::class_<Sequence>(module, "Sequence", keeps_objects())
      .def("__init__", make_cache<Sequence, Index>, "decoder"_a, "capacity"_a)
      .def(
          "append", [](Sequence& self, const Tokens& tokens) { return self->append(tokens); },
          "tokens"_a, NoGil())
      .def(
          "append_all",
          [](Sequence& self, const Tokens& tokens) { return self->append_all(tokens); }, "tokens"_a,
          NoGil())
      .def(
          "truncate", [](Sequence& self, Index size) { self->truncate(size); }, "size"_a, NoGil())
      .def_prop_ro("size", [](Sequence& self) { return self->size(); })
      .def_prop_ro("capacity", [](Sequence& self) { return self->capacity(); });

  using Batch = Exclusive<models::Batch>;
  nb::class_<Batch>(module, "Batch", keeps_objects())
      .def("__init__", make_cache<Batch, Index, Index>, "decoder"_a, "members"_a, "capacity"_a)
      .def(
          "append",
          [](Batch& self, Index member, const Tokens& tokens) {
            return self->append(member, tokens);
          },
          "member"_a, "tokens"_a, NoGil())
      .def(
          "append_all",
          [](Batch& self, Index member, const Tokens& tokens) {
            return self->append_all(member, tokens);
          },
          "member"_a, "tokens"_a, NoGil())
      .def(
          "step", [](Batch& self, const Tokens& tokens) { return self->step(tokens); }, "tokens"_a,
          NoGil())
      .def(
          "truncate", [](Batch& self, Index member, Index size) { self->truncate(member, size); },
          "member"_a, "size"_a, NoGil())
      .def(
          "copy", [](Batch& self, Index source, Index target) { self->copy(source, target); },
          "source"_a, "target"_a, NoGil())
      .def(
          "remove", [](Batch& self, Index member) { self->remove(member); }, "member"_a, NoGil())
      .def(
          "size", [](Batch& self, Index member) { return self->size(member); }, "member"_a)
      .def_prop_ro("members", [](Batch& self) { return self->members(); })
      .def_prop_ro("capacity", [](Batch& self) { return self->capacity(); });
}

void bind_prediction(nb::module_& module) {
  using models::Prediction;
  nb::class_<Prediction>(module, "Prediction")
      .def_ro("index", &Prediction::index)
      .def_ro("label", &Prediction::label)
      .def_ro("probability", &Prediction::probability);
}

}  // namespace

void bind_networks(nb::module_& module) {
  bind_decoder(module);
  bind_caches(module);
  bind_prediction(module);
}

}  // namespace weft::python
