#pragma once

// The optional component spool::models: published models, their tokenizers, and pictures.

#include <spool/models/architecture/architecture.h>
#include <spool/models/image_classifier.h>
#include <spool/models/images/image_files.h>
#include <spool/models/images/image_folder.h>
#include <spool/models/language_model.h>
#include <spool/models/sound.h>
#include <spool/models/text/text_file.h>
#include <spool/models/text/tokenizer.h>
#include <spool/models/text_encoder.h>
#include <spool/models/text_tasks.h>
#include <spool/spool.h>
