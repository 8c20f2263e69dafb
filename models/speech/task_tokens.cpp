#include "speech/task_tokens.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "fail.h"

namespace weft::models {
namespace {

/// The languages' codes and their English names, by which the settings of many models give them.
constexpr std::string_view language_names =
    ","
    "af:afrikaans,am:amharic,ar:arabic,as:assamese,az:azerbaijani,ba:bashkir,be:belarusian,"
    "bg:bulgarian,bn:bengali,bo:tibetan,br:breton,bs:bosnian,ca:catalan,cs:czech,cy:welsh,"
    "da:danish,de:german,el:greek,en:english,es:spanish,et:estonian,eu:basque,fa:persian,"
    "fi:finnish,fo:faroese,fr:french,gl:galician,gu:gujarati,ha:hausa,haw:hawaiian,he:hebrew,"
    "hi:hindi,hr:croatian,ht:haitian creole,hu:hungarian,hy:armenian,id:indonesian,"
    "is:icelandic,it:italian,ja:japanese,jw:javanese,ka:georgian,kk:kazakh,km:khmer,"
    "kn:kannada,ko:korean,la:latin,lb:luxembourgish,ln:lingala,lo:lao,lt:lithuanian,"
    "lv:latvian,mg:malagasy,mi:maori,mk:macedonian,ml:malayalam,mn:mongolian,mr:marathi,"
    "ms:malay,mt:maltese,my:myanmar,ne:nepali,nl:dutch,nn:nynorsk,no:norwegian,oc:occitan,"
    "pa:punjabi,pl:polish,ps:pashto,pt:portuguese,ro:romanian,ru:russian,sa:sanskrit,"
    "sd:sindhi,si:sinhala,sk:slovak,sl:slovenian,sn:shona,so:somali,sq:albanian,sr:serbian,"
    "su:sundanese,sv:swedish,sw:swahili,ta:tamil,te:telugu,tg:tajik,th:thai,tk:turkmen,"
    "tl:tagalog,tr:turkish,tt:tatar,uk:ukrainian,ur:urdu,uz:uzbek,vi:vietnamese,yi:yiddish,"
    "yo:yoruba,yue:cantonese,zh:chinese,";

/// From a code, a name or a token such as "<|de|>", in either case.
std::string language_code(std::string name) {
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name.size() > 4 && name.starts_with("<|") && name.ends_with("|>"))
    return name.substr(2, name.size() - 4);
  const std::size_t colon = language_names.find(':' + name + ',');
  if (colon == std::string_view::npos) return name;
  const std::size_t start = language_names.rfind(',', colon) + 1;
  return std::string(language_names.substr(start, colon - start));
}

}  // namespace

TaskTokens::TaskTokens(const Json& generation, const Json& config, std::int64_t vocabulary) {
  const auto token = [&](const Json& id) { return id.integer(0, vocabulary - 1); };
  const Json end = generation["eos_token_id"].or_else(config["eos_token_id"]);
  timestamps.end_of_text = token(end.is_list() && end.size() == 1 ? end.items()[0] : end);
  if (!generation["no_timestamps_token_id"]) {
    generation["no_timestamps_token_id"].refuse(
        "so these settings are too old; take the generation_config.json of the model's base");
  }
  timestamps.first = generation["no_timestamps_token_id"].integer(0, vocabulary - 2) + 1;
  if (const Json latest = generation["max_initial_timestamp_index"])
    timestamps.latest_start = latest.integer(0, vocabulary);
  if (const Json id = generation["prev_sot_token_id"]) earlier_text = token(id);

  if (!generation["is_multilingual"].flag(bool(generation["lang_to_id"]))) return;
  generation["lang_to_id"].for_each_member(
      [&](const std::string& name, const Json& id) { languages[language_code(name)] = token(id); });
  if (languages.empty()) generation["lang_to_id"].refuse("but the model is multilingual");
  transcribe_ = token(generation["task_to_id"]["transcribe"]);
  translate_ = token(generation["task_to_id"]["translate"]);

  if (generation["language"] || generation["task"]) {
    if (generation["language"]) default_language = known_language(generation["language"].text());
    const std::string task = generation["task"].text("transcribe");
    translates_by_default = task == "translate";
    if (!translates_by_default && task != "transcribe") generation["task"].refuse_as_unsupported();
    return;
  }
  // Older settings give both as pairs of a place in the prompt and its token.
  const Json forced = generation["forced_decoder_ids"].or_else(config["forced_decoder_ids"]);
  for (const Json& pair : forced.items()) {
    if (!pair.is_list() || pair.size() != 2) pair.refuse("and should be a place and a token");
    if (!pair.items()[1]) continue;
    const std::int64_t id = token(pair.items()[1]);
    const auto language = std::ranges::find(languages, id, &Languages::value_type::second);
    if (language != languages.end()) {
      default_language = language->first;
    } else if (id == translate_) {
      translates_by_default = true;
    } else if (id != transcribe_ && id != timestamps.first - 1) {
      pair.refuse_as_unsupported("only a language and a task can be forced");
    }
  }
}

std::vector<std::string> TaskTokens::codes() const {
  if (languages.empty()) return {"en"};
  std::vector<std::string> all;
  all.reserve(languages.size());
  for (const auto& entry : languages) all.push_back(entry.first);
  return all;
}

std::string TaskTokens::known_language(const std::string& name) const {
  std::string code = language_code(name);
  if (std::ranges::count(codes(), code) > 0) return code;
  fail(ErrorKind::argument, "the model does not know the language '{:.100}'; it has {}", name,
       fmt::to_string(fmt::join(codes(), ", ")));
}

Tokens TaskTokens::prompt(const std::string& code, bool translates, bool has_timestamps) const {
  if (languages.empty() && translates)
    fail(ErrorKind::argument, "the model knows only English, so it cannot translate");
  Tokens tokens;
  if (!languages.empty()) tokens = {languages.at(code), translates ? translate_ : transcribe_};
  if (!has_timestamps) tokens.push_back(timestamps.first - 1);
  return tokens;
}

}  // namespace weft::models
