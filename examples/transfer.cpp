// Teaches a published ResNet new classes, by training a new last layer on a folder of pictures.
#include <spool/models.h>
#include <spool/train.h>

using namespace spool;

int main(int argc, char** argv) try {
  std::string folder;
  std::string data;
  std::string saved;
  int epochs = 40;
  Run run(
      argc, argv,
      CommandLine("Trains a ResNet's last layer on your pictures, and then names the given ones.",
                  "[PICTURE]...")
          .option("--model", folder, "its folder; scripts/train.sh also takes a name on the hub")
          .option("--data", data, "a folder with a folder of JPEG or PNG pictures for each class")
          .option("--epochs", epochs, "passes over the pictures' features")
          .option("--save", saved, "save the new layer, and the classes' names, to this file"));
  if (data.empty())
    throw ValueError("--data is needed: a folder with a folder of pictures for each class");

  auto model = models::load_image_classifier(folder);
  model.freeze();
  const models::ImageFolder pictures(data, model.prepare);
  const std::vector<std::string>& classes = pictures.classes();
  if (classes.size() < 2)
    throw FileError("{:?} has pictures of one class, and training needs two", data);
  Inputs asked;
  for (const std::string& path : run.arguments())
    asked.push_back(model.prepare(models::load_image(path)));

  // The rest of the network does not change, so each picture goes through it once.
  const auto features_of =
      run.compile([&](const Tensor& images) { return model.features(images); });
  Inputs all_features;
  Inputs all_labels;
  for (const auto& [images, labels] : nn::DataLoader(pictures, {.batch_size = 8, .workers = 2})) {
    all_features.push_back(features_of(images));
    all_labels.push_back(labels);
  }
  const Tensor features = concat(all_features);
  const Tensor labels = concat(all_labels);
  fmt::print("{} pictures of {} classes\n", pictures.size(), classes.size());

  // Each class keeps every fifth of its pictures back.
  const Tensor is_held = equal((arange(pictures.size()) - searchsorted(labels, labels)) % 5, 4);
  nn::DataLoader loader({features[!is_held], labels[!is_held]},
                        {.batch_size = 32, .shuffle = true});
  nn::Linear head(features.size(1), std::ssize(classes));
  optim::AdamW adam(head.parameters(), {.lr = 3e-3});
  run.resume(head, adam, loader, epochs);
  while (!run.done()) {
    for (const auto& [x, y] : loader) {
      adam.zero_grad();
      const Tensor loss = cross_entropy(head(x), y);
      loss.backward();
      adam.step();
      run.record(loss);
      if (run.done()) break;
    }
  }

  const NoGrad no_grad;
  const Tensor is_right = equal(argmax(head(features), 1), labels)[is_held];
  fmt::print("{} of {} held-out pictures are right\n", sum(is_right).item<int64_t>(),
             is_right.numel());
  for (size_t i = 0; i < asked.size(); ++i) {
    const Tensor odds = softmax(head(model.features(asked[i][new_axis]))[0], 0);
    fmt::print("{:?} is {:?} ({:.0f}%)\n", run.arguments()[i], classes[argmax(odds).item<size_t>()],
               100 * max(odds).item<double>());
  }
  Metadata names;
  for (size_t i = 0; i < classes.size(); ++i) names[fmt::format("class.{}", i)] = classes[i];
  if (!saved.empty()) save_safetensors(saved, head.state_dict(), names);
} catch (const std::exception& error) {
  return report_error(error);
}
