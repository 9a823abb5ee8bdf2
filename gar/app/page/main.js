// The report page. Served by gar review it edits a match, and opened from disk it shows one.

import { byId, formatTime, notify } from "./dom.js";
import { setUpDownloads } from "./downloads.js";
import { setUpDrawing } from "./drawing.js";
import { setUpEditor } from "./editor.js";
import { setUpPanels } from "./figures.js";
import { setUpFilter } from "./filter.js";
import { setUpHistory } from "./history.js";
import { setUpKeys } from "./keys.js";
import { setUpList } from "./list.js";
import { setUpPlayback } from "./playback.js";
import { resume } from "./resume.js";
import { setUpServer } from "./server.js";
import { report } from "./store.js";
import { setUpTeams } from "./teams.js";
import { setUpTimelines } from "./timeline.js";

/** @type {Record<string, string>} */
const VIEW_NAMES = { side: ", seen from the side", end: ", seen from behind the end line" };

document.title = report.name;
byId("name").textContent = report.name;
const view = VIEW_NAMES[report.view ?? ""] ?? "";
byId("facts").textContent = `${report.name} lasts ${formatTime(report.duration, 0)}${view}.`;
for (const warning of report.warnings) notify(warning);

setUpServer();
setUpHistory();
setUpPlayback();
setUpPanels(); // before the list, which can scroll only once it is shown
setUpFilter();
setUpList();
setUpEditor();
setUpTimelines();
setUpDrawing();
setUpTeams();
setUpKeys();
setUpDownloads();
resume();
