#include <weft/weft.h>

#include "support/expect.h"
#include "support/names.h"
#include "support/new_process.h"
#include "support/scratch_folder.h"

namespace weft::test::checkpoint_test {
namespace {

/// A run that uses all there is to restore: buffers, dropout, random data and a cycled momentum.
struct Training {
  TrainingState state() const {
    return {.model = net, .optimizers = {adam}, .schedules = {schedule}};
  }

  void train(int steps) const {
    for (int step = 0; step < steps; ++step) {
      adam.step(backward(cross_entropy(net(randn({8, 5})), randint(0, 3, {8}))));
      schedule.step();
    }
  }

  nn::Sequential net{nn::Linear(5, 16), nn::BatchNorm1d(16), nn::ReLU(), nn::Dropout(0.3),
                     nn::Linear(16, 3)};
  optim::AdamW adam{net.parameters()};
  optim::OneCycleLR schedule{adam, {.max_lr = 0.05, .total_steps = 30}};
};

class Checkpoint : public testing::Test {
 public:
  /// All of a run's state, as the bytes of a checkpoint.
  std::string snapshot(const Training& run) const {
    save_checkpoint(folder / "snapshot", run.state());
    return folder.read("snapshot");
  }

  /// Saves a run that has made some steps, and then edits the file.
  void save_edited(const std::function<void(StateDict&, Metadata&)>& edit) const {
    const Training run;
    run.train(3);
    save_checkpoint(path, run.state());
    StateDict tensors = load_safetensors(path);
    Metadata metadata = load_safetensors_metadata(path);
    edit(tensors, metadata);
    save_safetensors(path, tensors, {.metadata = metadata});
  }

  void expect_refused(ErrorKind kind, std::initializer_list<std::string_view> phrases) const {
    const Training run;
    run.train(1);
    const std::string before = snapshot(run);
    EXPECT_TRUE(throws([&] { load_checkpoint(path, run.state()); }, kind, phrases));
    EXPECT_TRUE(snapshot(run) == before);
  }

  ScratchFolder folder;
  std::string path = folder / "run.safetensors";
};

TEST_F(Checkpoint, TwentyStepsEqualTenANewProcessAndTenMore) {
  if (const char* resumed = message_from_first_process()) {
    const Training run;
    load_checkpoint(resumed, run.state());
    run.train(10);
    save_checkpoint(resumed, run.state());
    return;
  }
  manual_seed(7);
  const Training halted;
  halted.train(10);
  save_checkpoint(path, halted.state());
  ASSERT_EQ(rerun_in_new_process(path), 0);

  manual_seed(7);
  const Training straight;
  straight.train(20);
  EXPECT_TRUE(folder.read("run.safetensors") == snapshot(straight));
}

TEST_F(Checkpoint, KeepsTheRateThatLaterSchedulesStartFrom) {
  const nn::Linear net(2, 2);
  const optim::SGD first(net.parameters(), {.lr = 0.5});
  optim::ExponentialLR(first, 0.5).step();
  save_checkpoint(folder / "phase", {.model = net, .optimizers = {first}});

  const optim::SGD resumed(net.parameters(), {.lr = 0.5});
  load_checkpoint(folder / "phase", {.model = net, .optimizers = {resumed}});
  EXPECT_EQ(resumed.lr(), 0.25);
  const optim::LambdaLR triple(resumed, [](std::int64_t) { return 3.; });
  EXPECT_EQ(resumed.lr(), 1.5);
}

TEST_F(Checkpoint, ReturnsTheUsersMetadataWhateverItsKeys) {
  const Metadata metadata = {{"epoch", "3"}, {"weft.checkpoint_version", "99"}};
  const Training run;
  save_checkpoint(path, run.state(), {.metadata = metadata});
  EXPECT_EQ(load_checkpoint(path, run.state()), metadata);
}

TEST_F(Checkpoint, LoadsOnlyThePartsThatAreAskedFor) {
  const Training saved;
  saved.train(2);
  save_checkpoint(path, saved.state());
  const Training run;
  const Tensor random_state = default_generator().get_state();
  load_checkpoint(path, {.model = run.net, .generators = {}});
  EXPECT_TRUE(matches(run.net.parameters()[0], saved.net.parameters()[0]));
  EXPECT_EQ(run.schedule.step_count(), 0);
  EXPECT_TRUE(matches(default_generator().get_state(), random_state));
}

TEST_F(Checkpoint, HoldsSeveralModelsOptimizersAndGenerators) {
  const auto make = [] {
    nn::Module both;
    const optim::Adam first(both.add("generator", nn::Linear(2, 2)).parameters());
    const optim::SGD second(both.add("critic", nn::Linear(2, 1)).parameters());
    return TrainingState{both, {first, second}, {}, {default_generator(), Generator(5)}};
  };
  const TrainingState saved = make();
  saved.optimizers[1].set_lr(0.25);
  rand({3}, {.generator = saved.generators[1]});
  save_checkpoint(path, saved);

  const TrainingState loaded = make();
  load_checkpoint(path, loaded);
  EXPECT_EQ(loaded.optimizers[1].lr(), 0.25);
  EXPECT_TRUE(matches(loaded.model.parameters()[2], saved.model.parameters()[2]));
  EXPECT_TRUE(matches(rand({3}, {.generator = loaded.generators[1]}),
                      rand({3}, {.generator = saved.generators[1]})));
}

TEST_F(Checkpoint, ListsAllThatDoesNotFitAndChangesNothing) {
  save_edited([](StateDict& tensors, Metadata&) {
    tensors["model.4.bias"] = zeros({4});
    tensors["model.5.weight"] = zeros({1});
    tensors.erase("optimizers.0.state.0.weight.exp_avg");
    tensors.erase("generators.0");
  });
  expect_refused(ErrorKind::argument, {path, "model.4.bias is f32[4]", "model.5.weight",
                                       "state.0.weight.exp_avg", "generators.0"});
}

TEST_F(Checkpoint, ABadValueChangesNothing) {
  save_edited([](StateDict& tensors, Metadata&) { tensors["optimizers.0.groups.0.lr"].fill_(-1); });
  expect_refused(ErrorKind::format, {path, "lr must not be negative"});
  save_edited([](StateDict& tensors, Metadata&) { tensors["schedules.0.step"].fill_(-1); });
  expect_refused(ErrorKind::format, {path, "step must be at least 0"});
}

TEST_F(Checkpoint, PassesOnErrorsThatSayNothingOfTheFile) {
  const Training run;
  std::function<void()> at_saved_step = [] {};
  const optim::LambdaLR schedule(run.adam, [&](std::int64_t step) {
    if (step == 1) at_saved_step();
    return 1.0;
  });
  const TrainingState state = {.model = run.net, .optimizers = {run.adam}, .schedules = {schedule}};
  schedule.step();
  save_checkpoint(path, state);
  schedule.step();
  for (const ErrorKind kind : {ErrorKind::out_of_memory, ErrorKind::cancelled}) {
    at_saved_step = [kind] { throw Error(kind, "for now"); };
    EXPECT_TRUE(throws([&] { load_checkpoint(path, state); }, kind, {"for now"}));
  }
  at_saved_step = [] { throw std::bad_alloc(); };
  EXPECT_THROW(load_checkpoint(path, state), std::bad_alloc);
  EXPECT_EQ(schedule.step_count(), 2);
}

TEST_F(Checkpoint, RefusesOtherVersionsAndPlainWeights) {
  save_edited([](StateDict&, Metadata& metadata) { metadata["weft.checkpoint_version"] = "3"; });
  expect_refused(ErrorKind::format, {path, "version 3", "newer weft"});
  save_edited([](StateDict&, Metadata& metadata) { metadata["weft.checkpoint_version"] = "1x"; });
  expect_refused(ErrorKind::format, {path, "damaged"});
  save_edited([](StateDict&, Metadata& metadata) { metadata.clear(); });
  expect_refused(ErrorKind::format, {path, "not a checkpoint", "load_safetensors"});
}

// The file holds one step of Adam at a rate of 0.5, with a gradient of 2 for each parameter, from
// the weights (1, 2) and the bias 3. Files like it are in users' hands, so never write it anew.
TEST_F(Checkpoint, OpensAVersion1FileWhole) {
  const std::string file = WEFT_TEST_DATA "/checkpoint_v1.safetensors";
  const nn::Sequential net{nn::Linear(2, 1), nn::BatchNorm1d(1, {.affine = false})};
  const optim::Adam adam(net.parameters());
  const optim::StepLR schedule(adam, 1, 0.5);
  const Generator generator;
  const TrainingState state = {net, {adam}, {schedule}, {generator}};
  EXPECT_EQ(load_checkpoint(file, state), (Metadata{{"note", "version 1"}}));

  const Tolerance close = {.rtol = 1e-6};
  const StateDict model = net.state_dict();
  EXPECT_TRUE(has_values(model.at("0.weight"), {0.5, 1.5}, close));
  EXPECT_TRUE(has_values(model.at("0.bias"), {2.5}, close));
  EXPECT_TRUE(has_values(model.at("1.running_mean"), {0.2}, close));
  EXPECT_TRUE(has_values(model.at("1.running_var"), {1.1}, close));
  EXPECT_TRUE(has_values(model.at("1.num_batches_tracked"), {1}));
  const StateDict moments = adam.state_dict(net).under("state.0.weight.");
  EXPECT_TRUE(has_values(moments.at("step"), {1}));
  EXPECT_TRUE(has_values(moments.at("exp_avg"), {0.2, 0.2}, close));
  EXPECT_TRUE(has_values(moments.at("exp_avg_sq"), {0.004, 0.004}, close));
  EXPECT_EQ(adam.lr(), 0.25);
  EXPECT_EQ(schedule.step_count(), 1);
  EXPECT_TRUE(has_values(generator.get_state(), {42, 1}));

  save_checkpoint(path, state);
  StateDict again = load_safetensors(path);
  const StateDict original = load_safetensors(file);
  // Version 2 adds this entry.
  const std::string initial_lr = "optimizers.0.groups.0.initial_lr";
  EXPECT_EQ(again.at(initial_lr).item(), original.at("schedules.0.initial_lrs").item());
  again.erase(initial_lr);
  EXPECT_EQ(names_of(again), names_of(original));
  for (const auto& [name, value] : original) EXPECT_TRUE(matches(again.at(name), value)) << name;
}

/// Two weights whose gradients are 1. After two steps, the updates are too small for bf16.
struct NarrowTraining {
  explicit NarrowTraining(DType dtype = DType::bf16) : net(tensor({{1.0, 0.5}}, {dtype})) {}

  TrainingState state() const { return {net, {sgd}, {schedule}, {default_generator()}, {scaler}}; }

  void train(int steps) const {
    for (int step = 0; step < steps; ++step) {
      scaler.step(sgd, backward(scaler.scale(sum(net.weight))));
      schedule.step();
    }
  }

  Tensor master() const { return sgd.state_dict(net).at("master_weights.weight"); }

  nn::Linear net;
  optim::SGD sgd{net.parameters(), {.lr = 0x1p-3, .momentum = 0.5}};
  optim::StepLR schedule{sgd, 2, 0x1p-7};
  optim::LossScaler scaler{{.init_scale = 4, .growth_interval = 3}};
};

// The release of commit 87c30b2 wrote the file, after two steps of a `NarrowTraining` and
// manual_seed(42). Never write it anew.
TEST_F(Checkpoint, ResumesAVersion1FileOfSixteenBitWeights) {
  const NarrowTraining run;
  load_checkpoint(WEFT_TEST_DATA "/checkpoint_v1_bf16.safetensors", run.state());
  EXPECT_TRUE(has_values(run.master(), {0.6875, 0.1875}));
  EXPECT_TRUE(has_values(default_generator().get_state(), {42, 0}));
  run.train(2);
  const double moved = (1.75 + 1.875) * 0x1p-10;
  EXPECT_TRUE(has_values(run.master(), {0.6875 - moved, 0.1875 - moved}));
  EXPECT_TRUE(has_values(run.net.weight, {0.6875 - 0x1p-8, 0.1875 - 0x1p-8}));
  EXPECT_EQ(run.sgd.lr(), 0x1p-17);
  EXPECT_EQ(run.scaler.state_dict().at("scale").item(), 8);
}

TEST_F(Checkpoint, DoesNotBlameTheFileForAnErrorThatPasses) {
  struct Interrupt : std::exception {};
  const Training saved;
  const optim::LambdaLR plain(saved.adam, [](std::int64_t) { return 1.; });
  plain.step();
  save_checkpoint(path, {.model = saved.net, .schedules = {plain}});

  const Training run;
  std::function<void()> trouble;
  const optim::LambdaLR troubled(run.adam, [&](std::int64_t step) {
    if (step == 1) trouble();
    return 1.;
  });
  const auto resume = [&] { load_checkpoint(path, {.model = run.net, .schedules = {troubled}}); };
  trouble = [] { throw Interrupt(); };
  EXPECT_THROW(resume(), Interrupt);
  trouble = [] { empty({std::int64_t{1} << 59}); };
  EXPECT_TRUE(throws(resume, ErrorKind::out_of_memory, {"out of memory"}));
  EXPECT_EQ(troubled.step_count(), 0);
}

TEST_F(Checkpoint, KeepsMasterWeightsAndRatesThatWereSet) {
  const NarrowTraining saved;
  saved.sgd.set_lr(0x1p-12);
  saved.train(1);
  save_checkpoint(path, saved.state());
  EXPECT_EQ(load_safetensors_metadata(path).at("weft.checkpoint_version"), "2");

  const NarrowTraining run;
  load_checkpoint(path, run.state());
  run.train(1);
  EXPECT_TRUE(has_values(run.master(), {1 - 2.5 * 0x1p-12, 0.5 - 2.5 * 0x1p-12}));
  EXPECT_EQ(run.sgd.lr(), 0x1p-19);

  const NarrowTraining wide(DType::f32);
  load_checkpoint(path, wide.state());
  EXPECT_EQ(wide.schedule.step_count(), 1);
}

}  // namespace
}  // namespace weft::test::checkpoint_test
