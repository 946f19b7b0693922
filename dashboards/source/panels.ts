import * as bargauge from "@grafana/grafana-foundation-sdk/bargauge";
import * as common from "@grafana/grafana-foundation-sdk/common";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import * as prometheus from "@grafana/grafana-foundation-sdk/prometheus";
import * as statPanel from "@grafana/grafana-foundation-sdk/stat";
import * as timeseries from "@grafana/grafana-foundation-sdk/timeseries";

const DATA_SOURCE = { type: "prometheus", uid: "${datasource}" };
const GRID_WIDTH = 24;

type Builder = statPanel.PanelBuilder | timeseries.PanelBuilder | bargauge.PanelBuilder;

export interface PanelSpec {
  title: string;
  description: string;
  unit: "currencyUSD" | "short" | "percentunit" | "s" | "decbytes";
  /** PromQL expressions, keyed by legend format. */
  queries: Record<string, string>;
  /** Each colour applies from its value upwards. The first is the base colour, whose value is ignored. */
  thresholds?: [from: number, color: string][];
}

export interface DashboardSpec {
  uid: string;
  title: string;
  description: string;
  /** Lines of panels, keyed by row title. The panels of a line have equal widths. */
  rows: Record<string, Builder[][]>;
}

/** Green until `warning`, and red from `critical`. */
export const makeThresholds = (warning: number, critical: number): PanelSpec["thresholds"] => [
  [0, "green"],
  [warning, "orange"],
  [critical, "red"],
];

function configurePanel<Kind extends Builder>(builder: Kind, panel: PanelSpec, instant: boolean): Kind {
  const steps = (panel.thresholds ?? [[0, "blue"]]).map(([value, color], i) => ({
    value: i === 0 ? null : value,
    color,
  }));
  builder.title(panel.title).description(panel.description).unit(panel.unit).datasource(DATA_SOURCE);
  builder.thresholds(new dashboard.ThresholdsConfigBuilder().mode(dashboard.ThresholdsMode.Absolute).steps(steps));
  Object.entries(panel.queries).forEach(([legend, expr], i) => {
    const query = new prometheus.DataqueryBuilder().datasource(DATA_SOURCE).expr(expr).legendFormat(legend);
    query.refId(String.fromCharCode("A".charCodeAt(0) + i));
    builder.withTarget(instant ? query.instant() : query.range());
  });
  return builder;
}

const makeLastValueReducer = () => new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]);

export const makeStatPanel = (panel: PanelSpec) =>
  configurePanel(new statPanel.PanelBuilder(), panel, true)
    .height(4)
    .decimals(panel.unit === "currencyUSD" ? 2 : 0)
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(makeLastValueReducer());

export function makeBarPanel(panel: PanelSpec) {
  const builder = configurePanel(new bargauge.PanelBuilder(), panel, true)
    .height(8)
    .min(0)
    .noValue("None")
    .orientation(common.VizOrientation.Horizontal)
    .displayMode(common.BarGaugeDisplayMode.Basic)
    .reduceOptions(makeLastValueReducer());
  return panel.unit === "percentunit" ? builder.max(1) : builder;
}

export const makeLinePanel = (panel: PanelSpec) =>
  configurePanel(new timeseries.PanelBuilder(), panel, false)
    .height(8)
    .axisSoftMin(0)
    .fillOpacity(8)
    .colorScheme(new dashboard.FieldColorBuilder().mode(dashboard.FieldColorModeId.PaletteClassic))
    .legend(new common.VizLegendOptionsBuilder().showLegend(true))
    .tooltip(
      new common.VizTooltipOptionsBuilder().mode(common.TooltipDisplayMode.Multi).sort(common.SortOrder.Descending),
    );

export const makeStackedPanel = (panel: PanelSpec) =>
  makeLinePanel(panel).fillOpacity(40).stacking(new common.StackingConfigBuilder().mode(common.StackingMode.Normal));

const makeLabelVariable = (name: string, label: string) =>
  new dashboard.QueryVariableBuilder(name)
    .label(label)
    .datasource(DATA_SOURCE)
    .query(`label_values(loopcurb_calls_total, ${name})`)
    .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
    .sort(dashboard.VariableSort.AlphabeticalAsc)
    .multi(true)
    .includeAll(true)
    .allValue(".*")
    .current({ selected: true, text: "All", value: "$__all" });

export function buildDashboard({ uid, title, description, rows }: DashboardSpec) {
  const dashboardLinks = new dashboard.DashboardLinkBuilder("loopcurb").type(dashboard.DashboardLinkType.Dashboards);
  const builder = new dashboard.DashboardBuilder(`loopcurb: ${title}`)
    .uid(uid)
    .description(description)
    .tags(["loopcurb"])
    .time({ from: "now-6h", to: "now" })
    .refresh("30s")
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .link(dashboardLinks.tags(["loopcurb"]).includeVars(true).keepTime(true))
    .withVariable(new dashboard.DatasourceVariableBuilder("datasource").label("Data source").type("prometheus"))
    .withVariable(makeLabelVariable("team", "Team"))
    .withVariable(makeLabelVariable("model", "Model"));
  let id = 0;
  for (const [heading, panelLines] of Object.entries(rows)) {
    builder.withRow(new dashboard.RowBuilder(heading).id(++id));
    for (const line of panelLines) {
      for (const panel of line) builder.withPanel(panel.id(++id).span(GRID_WIDTH / line.length));
    }
  }
  return builder.build();
}
