// All the page's tests run in one process, so that they share a browser and daemons.
// To run one test: node --test --test-name-pattern="its name" tests/page/page.test.js

import { after } from "node:test";

import { runCleanups } from "./support/resources.js";

import "./live.js";
import "./restart.js";
import "./reading.js";
import "./display.js";
import "./operator.js";
import "./off-record.js";
import "./vocabulary.js";
import "./word-merge.js";
import "./editing.js";
import "./undo.js";
import "./speakers.js";
import "./voices.js";
import "./archive.js";
import "./uploads.js";
import "./exports.js";
import "./access.js";
import "./revocation.js";
import "./accessibility.js";

after(runCleanups);
