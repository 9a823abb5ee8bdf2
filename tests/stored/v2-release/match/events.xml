<?xml version="1.0" encoding="utf-8"?>
<file>
  <ALL_INSTANCES>
    <instance>
      <ID>1</ID>
      <start>0.0</start>
      <end>1.05</end>
      <code>right_pass</code>
      <label>
        <group>team</group>
        <text>Team B</text>
      </label>
      <label>
        <group>rally</group>
        <text>1</text>
      </label>
      <label>
        <group>set</group>
        <text>1</text>
      </label>
      <label>
        <group>serving_team</group>
        <text>Team A</text>
      </label>
    </instance>
    <instance>
      <ID>2</ID>
      <start>1.25</start>
      <end>1.75</end>
      <code>right_set</code>
      <label>
        <group>team</group>
        <text>Team B</text>
      </label>
      <label>
        <group>rally</group>
        <text>1</text>
      </label>
      <label>
        <group>set</group>
        <text>1</text>
      </label>
      <label>
        <group>serving_team</group>
        <text>Team A</text>
      </label>
    </instance>
  </ALL_INSTANCES>
</file>
