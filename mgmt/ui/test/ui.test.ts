// One process runs them all, in turn, so that they share one browser.
import "./sessions";
import "./messages";
import "./parked";
import "./queues";
import "./routing";
import "./admin";
import "./cluster";
import "./pages";
