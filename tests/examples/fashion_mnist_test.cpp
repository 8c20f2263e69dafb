// Runs the program on a tiny data set, in which the label is the position of a bright stripe.

#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdlib>
#include <sstream>

#include <weft/device.h>

#include "support/scratch_folder.h"

namespace weft::test::fashion_mnist_test {
namespace {

constexpr char count = 10;

std::string size_of_axis(char size) { return std::string(3, '\0') + size; }

std::string images() {
  std::string file =
      std::string{0, 0, 8, 3} + size_of_axis(count) + size_of_axis(28) + size_of_axis(28);
  for (std::size_t i = 0; i < count; ++i) {
    file += std::string(28UL * 28, '\0').replace(i * 56, 56, 56, '\xff');
  }
  return file;
}

std::string labels(char size = count) {
  std::string file = std::string{0, 0, 8, 1} + size_of_axis(size);
  for (char i = 0; i < size; ++i) file += i;
  return file;
}

class FashionMnist : public testing::Test {
 public:
  FashionMnist() {
    gzFile file = gzopen((folder / "train-images-idx3-ubyte.gz").c_str(), "wb");
    const std::string bytes = images();
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    gzclose(file);
    folder.write("train-labels-idx1-ubyte", labels());
    folder.write("t10k-images-idx3-ubyte", images());
    folder.write("t10k-labels-idx1-ubyte", labels());
  }

  testing::AssertionResult prints(const std::string& arguments, int status,
                                  const char* text) const {
    const std::string command = "cd '" + folder.path() + "' && '" FASHION_MNIST "' --data . " +
                                "--weights weights " + arguments + " >output 2>&1";
    const int result = std::system(command.c_str());
    const std::string output = folder.read("output");
    if (WIFEXITED(result) && WEXITSTATUS(result) == status &&
        output.find(text) != std::string::npos && output.find('\r') == std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "status " << result << ":\n" << output;
  }

  /// Those that the last run printed.
  std::vector<double> losses() const {
    std::vector<double> list;
    std::istringstream words(folder.read("output"));
    for (std::string word; words >> word;) {
      if (word == "loss") words >> list.emplace_back();
    }
    return list;
  }

  ScratchFolder folder;
};

TEST_F(FashionMnist, LearnsAndPrintsTheAccuracyLast) {
  EXPECT_TRUE(prints("--steps=30", 0, "100%"));
  EXPECT_TRUE(folder.read("output").ends_with("\ntest accuracy: 100.0%\n"));
}

TEST_F(FashionMnist, FollowsTheCpusLossesOnEveryDevice) {
  ASSERT_TRUE(prints("--steps 4 --device cpu", 0, "100%"));
  const std::vector<double> expected = losses();
  ASSERT_EQ(expected.size(), 4);
  for (const Device device : Device::all()) {
    ASSERT_TRUE(prints("--steps 4 --device " + to_string(device), 0, "test accuracy"));
    const std::vector<double> actual = losses();
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t step = 0; step < expected.size(); ++step) {
      // One unit of the last digit that is printed.
      EXPECT_NEAR(actual[step], expected[step], 1.5e-3) << device << ", step " << step;
    }
  }
}

TEST_F(FashionMnist, ExplainsItsOptions) {
  EXPECT_TRUE(prints("--help", 0, "--epochs N"));
  EXPECT_TRUE(prints("--fast", 1, "unknown option '--fast'"));
  EXPECT_TRUE(prints("--epochs 0", 1, "--epochs needs a whole number"));
  EXPECT_TRUE(prints("--steps", 1, "--steps needs a value"));
  EXPECT_TRUE(prints("--device abacus", 1, "abacus"));
  EXPECT_TRUE(prints("--weights absent/file", 1, "cannot write 'absent/file'"));
}

TEST_F(FashionMnist, NamesAMissingOrDamagedFile) {
  EXPECT_TRUE(prints("--data absent", 1, "cannot find 'absent/train-images-idx3-ubyte'"));
  folder.write("t10k-labels-idx1-ubyte", labels(3));
  EXPECT_TRUE(prints("", 1, "t10k-labels-idx1-ubyte' has 3 labels for 10 images"));
  folder.write("t10k-images-idx3-ubyte", images().substr(0, 500));
  EXPECT_TRUE(prints("", 1, "t10k-images-idx3-ubyte' is cut off"));
  folder.write("train-labels-idx1-ubyte", "<html>Not found</html>");
  EXPECT_TRUE(prints("", 1, "train-labels-idx1-ubyte' is not an IDX file"));

  std::string zipped = folder.read("train-images-idx3-ubyte.gz");
  zipped[zipped.size() - 5] ^= 1;  // A bit of the checksum.
  folder.write("train-images-idx3-ubyte.gz", zipped);
  EXPECT_TRUE(prints("", 1, "train-images-idx3-ubyte.gz' is damaged"));
}

}  // namespace
}  // namespace weft::test::fashion_mnist_test
