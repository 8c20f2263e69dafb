#include "tile/tile_casters.h"

namespace weft::python {

tile::Values tiles_in(nb::handle results) {
  tile::Values values;
  for (const nb::handle item : as_list(results)) {
    if (!nb::try_cast(item, values.emplace_back(0))) fail_type("tiles or numbers as results", item);
  }
  return values;
}

}  // namespace weft::python
