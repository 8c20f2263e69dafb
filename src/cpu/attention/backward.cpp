// The backward pass of attention. It recomputes each block's weights from the statistics of the
// forward pass. A task owns some blocks of queries, so it writes their gradients directly. It
// accumulates the gradients of keys and values in buffers of its own, and the buffers of one head's
// tasks are added afterwards.

#include <algorithm>
#include <functional>

#include <weft/threads.h>

#include "cpu/attention/attention.h"
#include "cpu/attention/blocks.h"

namespace weft::cpu {
namespace {

/// Queries in a block. There are more than in the forward pass, since here they are the inner
/// dimension of two matrix products, which run faster when that is long.
constexpr int64_t backward_queries = 64;
/// A causal mask wastes half of each block on the diagonal. Sequences up to this length therefore
/// take blocks of half the size.
constexpr int64_t longest_short_causal = 512;
/// Each head's queries are split among tasks until there are about this many in all. The count is
/// fixed so that the result does not depend on the number of threads.
constexpr int64_t backward_tasks = 64;
constexpr int64_t least_task_queries = 128;
constexpr int64_t wave_tasks_per_thread = 4;

template <class T>
class BackwardPass {
 public:
  BackwardPass(const Attention& problem, const AttentionGradients& gradients, int64_t width)
      : problem_(problem),
        gradients_(gradients),
        scorer_(problem, width),
        keys_(problem.features),
        values_(problem.value_features),
        output_(problem.value_features, width),
        output_gradient_(problem.value_features, width),
        query_gradient_(problem.features, width),
        score_gradients_(most_block_keys, width),
        statistics_(2, width),
        means_(1, width),
        query_panels_(width * round_up(problem.features, panel_width<T>())),
        gradient_panels_(width * round_up(problem.value_features, panel_width<T>())) {}

  /// Writes the gradient of these queries, and adds their share to those of the keys and values.
  void run(int64_t head, Span queries, Matrix<T> key_sums, Matrix<T> value_sums) {
    const AnyMatrix key = problem_.key.at(problem_.batch, head);
    const AnyMatrix value = problem_.value.at(problem_.batch, head);
    load(head, queries);
    const Split blocks = scorer_.start(head, queries);
    for (int64_t part = 0; part < blocks.parts; ++part) {
      const Span keys = blocks[part];
      const Matrix<const T> key_rows = keys_.get(key, keys);
      const ScoreBlock<T> weights = scorer_.score(key_rows, keys);
      multiply_panels<T>({.rows = keys.size,
                          .columns = weights.columns,
                          .depth = problem_.value_features,
                          .a = values_.get(value, keys),
                          .b = output_gradient_.panels(),
                          .c = score_gradients_.matrix()});
      differentiate_softmax<T>(weights, {statistics_.row(0), statistics_.row(1), means_.row(0)},
                               static_cast<T>(problem_.scale), score_gradients_.row(0));
      add_product(weights.scores, keys, queries, gradient_panels_.data(), problem_.value_features,
                  value_sums);
      add_product(score_gradients_.matrix(), keys, queries, query_panels_.data(), problem_.features,
                  key_sums);
      const Matrix<T> sums = query_gradient_.matrix();
      multiply_panels<T>({.rows = problem_.features,
                          .columns = weights.columns,
                          .depth = keys.size,
                          .a = key_rows.transposed(),
                          .b = score_gradients_.panels(),
                          .c = sums,
                          .addend = part == 0 ? Matrix<const T>{} : sums.read_only()});
    }
    query_gradient_.store(problem_, gradients_.query, head, queries);
  }

 private:
  void load(int64_t head, Span queries) {
    const AnyMatrix gradient = gradients_.output_gradient.at(problem_.batch, head);
    output_gradient_.load(gradient, queries);
    pack_panels(gradient.from(queries.begin, 0), queries.size, problem_.value_features,
                gradient_panels_.data());
    pack_panels(problem_.query.at(problem_.batch, head).from(queries.begin, 0), queries.size,
                problem_.features, query_panels_.data());
    const T* statistics = static_cast<const T*>(gradients_.statistics);
    statistics_.load(any_matrix(statistics + 2 * head * problem_.queries, 2), queries);

    // Softmax's gradient needs sum(weight * weight's gradient) for each query. That equals
    // dot(output, output's gradient), which can be computed before any weight is.
    output_.load(gradients_.output.at(problem_.batch, head), queries);
    means_.fill(0);
    T* means = means_.row(0);
    for (int64_t i = 0; i < problem_.value_features; ++i) {
      const T* outputs = output_.row(i);
      const T* output_gradients = output_gradient_.row(i);
      for (int64_t j = 0; j < queries.size; ++j) means[j] += outputs[j] * output_gradients[j];
    }
  }

  /// Adds `block` [keys, queries] times `panels` [queries, features] to the rows `keys` of `sums`.
  static void add_product(Matrix<T> block, Span keys, Span queries, const T* panels,
                          int64_t features, Matrix<T> sums) {
    multiply_panels<T>({.rows = keys.size,
                        .columns = features,
                        .depth = queries.size,
                        .a = block.read_only(),
                        .b = Panels<T>::packed(panels, queries.size),
                        .c = sums.from(keys.begin, 0),
                        .addend = sums.from(keys.begin, 0).read_only()});
  }

  const Attention& problem_;
  const AttentionGradients& gradients_;
  Scorer<T> scorer_;
  KeyRows<T> keys_;
  KeyRows<T> values_;
  QueryColumns<T> output_;
  QueryColumns<T> output_gradient_;
  QueryColumns<T> query_gradient_;
  QueryColumns<T> score_gradients_;
  QueryColumns<T> statistics_;
  QueryColumns<T> means_;
  Scratch<T> query_panels_;
  Scratch<T> gradient_panels_;
};

template <class T>
void attend_backward_in(const Attention& problem, const AttentionGradients& gradients) {
  const bool is_short_causal = problem.causal && problem.queries <= longest_short_causal;
  const Split blocks = split_queries<T>(problem, backward_queries / (is_short_causal ? 2 : 1));
  const int64_t group = problem.batch.back();
  const int64_t key_heads = count_matrices(problem.batch) / group;
  const int64_t head_blocks = group * blocks.parts;
  const int64_t parts = std::max<int64_t>(
      1, std::min(backward_tasks / key_heads, group * problem.queries / least_task_queries));

  // The sums of a key head are [keys, features], and then [keys, value features].
  const int64_t key_size = problem.keys * problem.features;
  const int64_t head_size = key_size + problem.keys * problem.value_features;
  const auto store = [&](int64_t key_head, const T* sums) {
    const auto store_one = [&](const ResultBatch& to, const T* from, int64_t features) {
      store_matrix<T>({from, features}, problem.keys, features, to.data, problem.query.first.dtype,
                      batch_offset(problem.batch, to.strides, key_head * group), to.row_stride);
    };
    store_one(gradients.key, sums, problem.features);
    store_one(gradients.value, sums + key_size, problem.value_features);
  };

  const auto run_task = [&](BackwardPass<T>& pass, int64_t key_head, int64_t part, T* sums) {
    std::fill_n(sums, head_size, T{0});
    // Round robin gives each part both early and late queries, which evens out causal work.
    for (int64_t block = part; block < head_blocks; block += parts) {
      pass.run(key_head * group + block / blocks.parts, blocks[block % blocks.parts],
               {sums, problem.features}, {sums + key_size, problem.value_features});
    }
  };
  const int64_t grain = grain_for_work(block_work(problem, blocks.largest()) *
                                       static_cast<double>(2 * ceil_div(head_blocks, parts)));
  if (parts == 1) {
    return parallel_for(key_heads, grain, [&](int64_t begin, int64_t end) {
      BackwardPass<T> pass(problem, gradients, blocks.largest());
      const Scratch<T> sums(head_size);
      for (int64_t key_head = begin; key_head < end; ++key_head) {
        run_task(pass, key_head, 0, sums.data());
        store(key_head, sums.data());
      }
    });
  }

  // Tasks run in waves of a few per thread, which bounds the memory for their partial sums. Those
  // are added in the order of the tasks, so the result does not depend on the size of a wave.
  const int64_t tasks = key_heads * parts;
  const int64_t wave = std::min(tasks, wave_tasks_per_thread * num_threads());
  const Scratch<T> partial(wave * head_size);
  const Scratch<T> totals(key_heads * head_size);
  for (int64_t first = 0; first < tasks; first += wave) {
    const int64_t count = std::min(wave, tasks - first);
    parallel_for(count, grain, [&](int64_t begin, int64_t end) {
      BackwardPass<T> pass(problem, gradients, blocks.largest());
      for (int64_t i = begin; i < end; ++i) {
        run_task(pass, (first + i) / parts, (first + i) % parts, &partial[i * head_size]);
      }
    });
    parallel_for(head_size, least_task_work / 8 / count, [&](int64_t begin, int64_t end) {
      for (int64_t i = 0; i < count; ++i) {
        const T* sums = &partial[i * head_size];
        T* total = &totals[(first + i) / parts * head_size];
        if ((first + i) % parts == 0) {
          std::copy(sums + begin, sums + end, total + begin);
        } else {
          std::transform(sums + begin, sums + end, total + begin, total + begin, std::plus());
        }
      }
    });
  }
  parallel_for(key_heads, grain_for_work(static_cast<double>(head_size)),
               [&](int64_t begin, int64_t end) {
                 for (int64_t head = begin; head < end; ++head)
                   store(head, &totals[head * head_size]);
               });
}

}  // namespace

void attend_backward(const Attention& problem, const AttentionGradients& gradients) {
  if (problem.query.first.dtype == DType::f64) {
    attend_backward_in<double>(problem, gradients);
  } else {
    attend_backward_in<float>(problem, gradients);
  }
}

}  // namespace weft::cpu
